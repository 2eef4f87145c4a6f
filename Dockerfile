# The default image holds only Python, the libraries that it loads, CA certificates and readygate.
#
#   --target full          adds a shell, coreutils and pip, for `exec` checks and for plugins
#   --build-arg CEL=true   adds CEL expressions to the `resource` kind

FROM docker.io/library/debian:trixie-slim AS python
RUN apt-get update -qq \
    && apt-get upgrade -y -qq >/dev/null \
    && apt-get install -y -qq --no-install-recommends ca-certificates python3 python3-venv >/dev/null \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

FROM python AS tools
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends binutils >/dev/null
WORKDIR /source
COPY requirements requirements
RUN python3 -m venv /tools && /tools/bin/pip install --quiet --require-hashes -r requirements/build.txt

# readygate and its dependencies go into a virtual environment at /usr/local.
FROM tools AS build
ARG CEL=false
RUN case "$CEL" in true | 1) locked=image-cel ;; false | 0) locked=image ;; *) echo "CEL must be true or false"; exit 1 ;; esac \
    && python3 -m venv --without-pip /usr/local \
    && rm /usr/local/bin/[Aa]ctivate* \
    && /tools/bin/pip --python /usr/local/bin/python install --quiet --no-compile --require-hashes -r "requirements/$locked.txt"
COPY pyproject.toml README.md ./
COPY sidecar sidecar
# The wheels come with debugging symbols, which are stripped. A read-only root could never cache bytecode, so it is
# made now. readygate never imports the generated classes of kubernetes_asyncio, so those stay as source.
RUN /tools/bin/python -m hatchling build --target wheel \
    && /tools/bin/pip --python /usr/local/bin/python install --quiet --no-compile --no-deps dist/*.whl \
    && find /usr/local/lib \( -name '*.pyi' -o -name '*.pyx' -o -name '*.c' -o -name '*_test.py' \) -delete \
    && find /usr/local/lib -name '*.so' -not -path '*/cel_expr_python/*' -exec strip --strip-unneeded {} + \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash \
        -x 'kubernetes_asyncio/client/(api|models)/' /usr/local/lib

FROM python AS full
COPY --from=build /usr/local /usr/local
RUN python -m ensurepip --default-pip >/dev/null
LABEL org.opencontainers.image.title="readygate" \
      org.opencontainers.image.description="readygate with a shell, coreutils and pip" \
      org.opencontainers.image.version="0.3.0" \
      org.opencontainers.image.base.name="docker.io/library/debian:trixie-slim"
ENV PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 8711
ENTRYPOINT ["readygate"]
CMD ["serve"]

FROM build AS collect
COPY scripts/collect_image_files.py .
RUN python collect_image_files.py /image

FROM scratch
COPY --from=collect /image /
LABEL org.opencontainers.image.title="readygate" \
      org.opencontainers.image.description="Keeps a Kubernetes operator unready until its CRDs and webhooks work" \
      org.opencontainers.image.version="0.3.0"
ENV PATH=/usr/local/bin:/usr/bin PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 8711
ENTRYPOINT ["readygate"]
CMD ["serve"]
