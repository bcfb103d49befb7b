# Three targets: coordinator, plant and inspection. Build from the repository's root; `make images` does.

# Any Debian or Ubuntu with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS requirements
COPY pyproject.toml constraints.txt docker/requirements.py /source/
RUN python3 /source/requirements.py /source /requirements

# What inspecting needs. The large layers change only with the lists that they install.
FROM ${BASE} AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /state --no-create-home fedinspect \
    && install -d -o fedinspect -g fedinspect -m 700 /state /invites \
    && python3 -m venv /opt/fedinspect
ENV PATH=/opt/fedinspect/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 \
    FEDINSPECT_HOME=/state HOME=/state PYTHONUNBUFFERED=1
COPY --from=requirements /requirements/constraints.txt /requirements/inspection.txt /requirements/
RUN HOME=/root pip install --constraint /requirements/constraints.txt --requirement /requirements/inspection.txt
WORKDIR /state

FROM runtime AS training
# cpu, cuda, or the address of a package index that has the build you want.
ARG TORCH=cpu
COPY --from=requirements /requirements/torch.txt /requirements/
COPY docker/torch.sh /requirements/
RUN HOME=/root sh /requirements/torch.sh "$TORCH" /requirements/torch.txt
COPY --from=requirements /requirements/training.txt /requirements/
RUN HOME=/root pip install --constraint /requirements/constraints.txt --requirement /requirements/training.txt

FROM runtime AS wheel
COPY pyproject.toml README.md LICENSE /source/
COPY fedinspect /source/fedinspect
RUN HOME=/root pip wheel --no-deps --wheel-dir /wheel /source \
    && HOME=/root pip install --no-deps --prefix /installed /wheel/*.whl
COPY docker/start.py docker/health.py /installed/docker/

FROM runtime AS inspection
COPY --from=wheel /installed /opt/fedinspect
USER 10001:10001
VOLUME /state
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "/opt/fedinspect/docker/health.py"]
ENTRYPOINT ["tini", "--", "fedinspect"]
CMD ["serve", "/model", "--host", "0.0.0.0"]

FROM training AS coordinator
COPY --from=wheel /installed /opt/fedinspect
# Off loopback the operator's pages use TLS. They are reachable only where their port is published.
ENV FEDINSPECT_SERVER_START_PAGES_HOST=0.0.0.0
USER 10001:10001
VOLUME /state
EXPOSE 8443 8444
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "/opt/fedinspect/docker/health.py"]
ENTRYPOINT ["tini", "--", "python", "/opt/fedinspect/docker/start.py", "coordinator"]

FROM training AS plant
COPY --from=wheel /installed /opt/fedinspect
USER 10001:10001
VOLUME /state
HEALTHCHECK --interval=30s --timeout=10s --start-period=300s CMD ["python", "/opt/fedinspect/docker/health.py"]
ENTRYPOINT ["tini", "--", "python", "/opt/fedinspect/docker/start.py", "plant"]
