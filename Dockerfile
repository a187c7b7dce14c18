FROM python:3.11-slim-bookworm AS build
# For a mirror of PyPI, and the file with its certificate authority.
ARG PIP_INDEX_URL
ARG PIP_CERT
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY queueworker queueworker
COPY watchers watchers
COPY helm/crds helm/crds
RUN python -m venv --without-pip /opt/queueworker \
    && pip --python /opt/queueworker/bin/python install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
# The base image has no bytecode, and our user could not save any, so each start would take twice as long.
RUN python -m compileall -q -x /site-packages/ /usr/local/lib
COPY --from=build /opt/queueworker /opt/queueworker
ENV PATH=/opt/queueworker/bin:$PATH
# Otherwise glibc keeps up to 8 heaps per core of the host, and a watcher fills another each time it lists anew.
ENV MALLOC_ARENA_MAX=2
USER 65532:65532
ENTRYPOINT ["queueworker"]
