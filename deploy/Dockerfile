# From the top of the checkout: docker build -f deploy/Dockerfile -t tidemix .

FROM python:3.11-slim AS base
# numba keeps compiled kernels for one CPU model. "generic" makes them fit every machine.
ENV PATH=/opt/tidemix/bin:$PATH \
    NUMBA_CPU_NAME=generic

FROM base AS build
COPY . /src
RUN python -m venv /opt/tidemix && pip install --no-cache-dir /src
# The demo runs both learners, which compiles their kernels.
RUN NUMBA_CACHE_DIR=/opt/tidemix/kernels tidemix demo --out /tmp/demo

FROM base
COPY --from=build /opt/tidemix /opt/tidemix
COPY deploy/entrypoint.sh /opt/tidemix/entrypoint.sh
ENV NUMBA_CACHE_DIR=/tmp/kernels \
    TIDEMIX_HTTP__HOST=0.0.0.0 \
    TIDEMIX_HTTP__PORT=9464
USER 10001:10001
WORKDIR /tmp
EXPOSE 9464
ENTRYPOINT ["sh", "/opt/tidemix/entrypoint.sh"]
CMD ["--help"]
