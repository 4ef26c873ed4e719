FROM python:3.13-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home betarank && install -d -o betarank /var/lib/betarank

# The integration tests, with the programs that some of them start.
FROM base AS tests
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jdk-headless maven npm openssl pgbouncer postgresql prometheus \
    && rm -rf /var/lib/apt/lists/*
COPY --chown=betarank . /home/betarank/checkout
WORKDIR /home/betarank/checkout
RUN pip install --requirement requirements.lock --editable .
USER betarank
CMD ["pytest", "tests/integration"]

FROM base AS worker
RUN --mount=target=/checkout pip install --constraint /checkout/requirements.lock "/checkout[registry]"
USER 10001
WORKDIR /var/lib/betarank
# The volume holds the worker's copy of its partitions. If it is lost, the next start reads the whole changelog.
# numba compiles the kernels at the first start, for that machine's processor, and keeps them on the volume.
ENV BETARANK_DATA=/var/lib/betarank NUMBA_CACHE_DIR=/var/lib/betarank/kernels BETARANK_HTTP=0.0.0.0:6066
VOLUME /var/lib/betarank
EXPOSE 6066
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:6066/readyz')"]
ENTRYPOINT ["betarank"]
CMD ["run"]
