#!/bin/sh
# Stands in for your integration. `sh events.sh deletion 1 30` prints the deletions of the records 1 to 30.
seq "$2" "$3" | sed "s/.*/{\"type\": \"$1\", \"rule\": \"shop\", \"id\": &, \"data\": {}}/; /deletion/s/, \"data\": {}//"
