"""A merge of ./export.csv into PostgreSQL by dlt. Arguments: the database's URL, and `rows` or `arrow`.

The table is `shop`, in a schema that is named for the way.
"""

import os
import sys
from pathlib import Path

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["DLT_DATA_DIR"] = str(Path("dlt-data").absolute())

import dlt

url, way = sys.argv[1:]
pipeline = dlt.pipeline(way, destination=dlt.destinations.postgres(url), dataset_name=way)
merge = {"table_name": "shop", "write_disposition": "merge", "primary_key": "id"}
if way == "rows":
    from dlt.sources.filesystem import filesystem, read_csv

    pipeline.run(filesystem(bucket_url=str(Path.cwd()), file_glob="export.csv") | read_csv(), **merge)
else:
    import pyarrow.csv

    # A merge needs these two columns, and dlt adds them to Arrow tables only when asked.
    dlt.config["normalize.parquet_normalizer.add_dlt_load_id"] = True
    dlt.config["normalize.parquet_normalizer.add_dlt_id"] = True
    pipeline.run(pyarrow.csv.read_csv("export.csv"), loader_file_format="csv", **merge)
