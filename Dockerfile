FROM python:3.13-slim AS build
# true adds CEL expressions to the `resource` kind, and about 60 MB.
ARG CEL=false
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends binutils >/dev/null
WORKDIR /source
COPY requirements requirements
RUN case "$CEL" in true | 1) locked=image-cel ;; false | 0) locked=image ;; *) echo "CEL must be true or false"; exit 1 ;; esac \
    && pip install --prefix /install --ignore-installed --no-compile --require-hashes -r "requirements/$locked.txt" \
    && pip install --require-hashes -r requirements/build.txt
COPY pyproject.toml README.md ./
COPY sidecar sidecar
# The wheels come with debugging symbols, which are stripped. Unchecked bytecode spares a look at each source file.
# kubernetes_asyncio's generated API classes, which readygate never imports, stay as source.
RUN pip install --prefix /install --no-compile --no-deps --no-build-isolation . \
    && find /install \( -name '*.pyi' -o -name '*.pyx' -o -name '*.c' -o -name '*_test.py' \) -delete \
    && find /install -name '*.so' -not -path '*/cel_expr_python/*' -exec strip --strip-unneeded {} + \
    && python -m compileall -q -j 0 --invalidation-mode unchecked-hash -s /install -p /usr/local \
        -x 'kubernetes_asyncio/client/(api|models)/' /install/lib

FROM python:3.13-slim
# The base image has no bytecode, and a read-only root could never cache any.
RUN python -m compileall -q -j 0 --invalidation-mode unchecked-hash \
    -x '/(site-packages|test|idlelib|tkinter|turtledemo|pydoc_data|ensurepip)/' /usr/local/lib/python3.13
COPY --from=build /install /usr/local
ENV PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 8711
ENTRYPOINT ["readygate"]
CMD ["serve"]
