FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY queueworker queueworker
COPY watchers watchers
RUN python -m venv --without-pip /opt/queueworker \
    && pip --python /opt/queueworker/bin/python install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
COPY --from=build /opt/queueworker /opt/queueworker
ENV PATH=/opt/queueworker/bin:$PATH
USER 65532:65532
ENTRYPOINT ["queueworker"]
