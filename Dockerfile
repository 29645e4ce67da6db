FROM python:3.13-slim

# "local" adds torch and transformers, for a worker that runs models itself.
ARG EXTRAS=""
COPY pyproject.toml README.md LICENSE /src/
COPY lineup /src/lineup
COPY planner /src/planner
COPY runs /src/runs
COPY templates /src/templates
COPY static /src/static
RUN pip install --no-cache-dir "/src${EXTRAS:+[$EXTRAS]}" \
    && rm -r /src \
    && useradd --create-home --uid 1000 lineup \
    && install -d -o lineup -m 700 /data /models

USER lineup
ENV LINEUP_DATA_DIR=/data HF_HOME=/models PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["lineup", "serve", "--host", "0.0.0.0"]
