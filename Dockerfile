FROM python:3.11-slim-bookworm AS requirements
COPY pyproject.toml /
RUN python -c 'import tomllib; print(*tomllib.load(open("/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >/requirements.txt

FROM python:3.11-slim-bookworm AS libraries
# For a mirror of PyPI, and the file with its certificate authority.
ARG PIP_INDEX_URL
ARG PIP_CERT
WORKDIR /source
COPY --from=requirements /requirements.txt ./
COPY constraints.txt ./
RUN python -m venv --without-pip /opt/queueworker \
    && pip --python /opt/queueworker/bin/python install --no-cache-dir --constraint constraints.txt -r requirements.txt

FROM libraries AS ours
ARG PIP_INDEX_URL
ARG PIP_CERT
COPY . .
RUN pip --python /opt/queueworker/bin/python install --no-cache-dir --no-deps --root /ours .

FROM python:3.11-slim-bookworm
# The base image has no bytecode, and our user could not save any, so each start would take twice as long.
RUN python -m compileall -q -x /site-packages/ /usr/local/lib
# Our own code is a small layer of its own, so a node that has the last release pulls only that.
COPY --from=libraries /opt/queueworker /opt/queueworker
COPY --from=ours /ours/opt/queueworker /opt/queueworker
ENV PATH=/opt/queueworker/bin:$PATH
# Otherwise glibc keeps up to 8 heaps per core of the host, and a watcher fills another each time it lists anew.
ENV MALLOC_ARENA_MAX=2
USER 65532:65532
ENTRYPOINT ["queueworker"]
