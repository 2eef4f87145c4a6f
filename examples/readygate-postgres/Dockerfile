FROM readygate:0.3.0-full
USER 0
COPY . /plugin
RUN pip install --no-cache-dir /plugin
USER 65532:65532
