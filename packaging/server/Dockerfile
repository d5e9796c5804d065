# An image that runs `cordon serve`. The context is the directory of the .deb:
#
#   make package
#   docker build -t cordon-serve -f packaging/server/Dockerfile build/packages
#
# For Kubernetes, put a kubectl that suits your cluster beside the .deb first.
ARG BASE=debian:12-slim
FROM $BASE

COPY cordon_*.deb kubect[l] /tmp/context/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/context/cordon_*.deb ca-certificates git \
    && if [ -e /tmp/context/kubectl ]; then install /tmp/context/kubectl /usr/local/bin/; fi \
    && rm -rf /tmp/context /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-log-init --home-dir /var/lib/cordon cordon \
    && install -d -o cordon -g cordon /var/lib/cordon /srv/workspace

USER 10001:10001
ENV HOME=/var/lib/cordon
WORKDIR /srv/workspace
VOLUME /var/lib/cordon
EXPOSE 3111
ENTRYPOINT ["cordon", "serve", "--name", "service", "--listen", "0.0.0.0:3111", "--pause-at-exit"]
