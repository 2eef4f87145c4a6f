FROM readygate:0.1.0
USER 0
COPY . /plugin
RUN pip install --no-cache-dir /plugin
USER 65532:65532
