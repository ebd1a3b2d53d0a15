FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/stopline
COPY . /source
RUN /opt/stopline/bin/pip install --no-cache-dir --prefer-binary '/source[postgres]'

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home stopline && install -d -o stopline -m 700 /data
COPY --from=build /opt/stopline /opt/stopline
ENV PATH=/opt/stopline/bin:$PATH
ENV STOPLINE_HOST=0.0.0.0
# Mount a volume here, or the runs and the secret go with the container. It is not declared: Railway refuses that.
ENV STOPLINE_DATA_DIR=/data
USER 10001
# A stopline.yaml that is mounted here is read.
WORKDIR /home/stopline
EXPOSE 8000
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('PORT', 8000)), timeout=5); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["stopline", "serve"]
