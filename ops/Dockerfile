# Two images: `server` for ingest, serve and the commands, and `trainer`, which alone has torch.
FROM python:3.11.14-slim-bookworm AS base
ENV VIRTUAL_ENV=/opt/nearkin PATH=/opt/nearkin/bin:$PATH

FROM base AS dependencies
RUN apt-get update && apt-get install -y --no-install-recommends g++
RUN pip install --no-cache-dir uv==0.14.0
# hnswlib would otherwise be compiled with -march=native, and crash on an older processor than the builder's.
ENV HNSWLIB_NO_NATIVE=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /source
COPY pyproject.toml requirements.lock ./
RUN uv venv $VIRTUAL_ENV && uv pip install -c requirements.lock -r pyproject.toml --extra server --extra files --extra avro

FROM dependencies AS training-dependencies
RUN uv pip install -c requirements.lock -r pyproject.toml --extra train

# nearkin itself is a layer apart, so that a change to it copies no dependency again.
FROM dependencies AS package
COPY . .
RUN uv pip install --no-deps --prefix /package .

# A trial run shows which kernels are called with which types. It trains, so even `server` is built with torch's help.
FROM training-dependencies AS kernels
RUN uv pip install -c requirements.lock -r pyproject.toml --extra embedded
COPY --from=package /package /opt/nearkin
COPY ops/kernels ./
ARG CPU_LEVELS=""
RUN python build.py /kernels $CPU_LEVELS

FROM base AS runtime
RUN useradd --uid 10001 --home-dir /var/lib/nearkin nearkin && install -d -o nearkin -g nearkin /var/lib/nearkin
ENV HOME=/var/lib/nearkin NEARKIN_KERNELS=/opt/kernels
USER 10001
WORKDIR /var/lib/nearkin
CMD ["nearkin", "--help"]

FROM runtime AS trainer
COPY --from=training-dependencies /opt/nearkin /opt/nearkin
COPY --from=package /package /opt/nearkin
COPY --from=kernels /kernels /opt/kernels

FROM runtime AS server
COPY --from=dependencies /opt/nearkin /opt/nearkin
COPY --from=package /package /opt/nearkin
COPY --from=kernels /kernels /opt/kernels
