# From the repository's root: docker build -f examples/greeter/Dockerfile -t REGISTRY/greeter:0.3.0 .
ARG BASE_IMAGE=python:3.13-slim
FROM ${BASE_IMAGE}
# Outside this repository, install 'truready-controller[elector] @ git+URL#subdirectory=controller'.
COPY controller /src/controller
RUN python -m venv /app && /app/bin/pip install --no-cache-dir --no-compile '/src/controller[elector]'
COPY examples/greeter/greeter.py /app/
ENV PATH=/app/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["python", "/app/greeter.py"]
