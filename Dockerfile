FROM python:3.11-slim
WORKDIR /source
COPY . .
ENV NUMBA_CACHE_DIR=/var/cache/precondor
RUN python -m pip install --no-cache-dir --constraint constraints.txt '.[service]'
WORKDIR /
RUN precondor warm
RUN chown -R 10001 "$NUMBA_CACHE_DIR"
USER 10001
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD python -c "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=3)"
CMD ["precondor", "serve", "--host", "0.0.0.0"]
