# From the repository's root: docker build --file deploy/Dockerfile --tag holdback:0.2.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/holdback \
 && /opt/holdback/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,excel,avro]'

FROM python:3.11-slim
COPY --from=build /opt/holdback /opt/holdback
# A new Docker volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/holdback --shell /usr/sbin/nologin holdback \
 && install --directory --owner 10001 --group 10001 /var/lib/holdback
ENV PATH=/opt/holdback/bin:$PATH PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/holdback
EXPOSE 8470
HEALTHCHECK --interval=15s --start-period=60s \
  CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8470/healthz', timeout=5)"]
ENTRYPOINT ["holdback"]
CMD ["serve"]
