# The image for the code interpreter of `cordon serve`: Python with its usual libraries for data and
# charts, R, JavaScript, TypeScript and bash.
#
#     cordon image build --yes --allow @apt /usr/share/cordon/interpreter interpreter
#     cordon serve --template code-interpreter-v1=image:interpreter
FROM debian:12

RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl git iproute2 procps unzip \
      python-is-python3 python3-pip python3-venv python3-ipykernel python3-jupyter-client \
      python3-bs4 python3-matplotlib python3-numpy python3-openpyxl python3-pandas python3-pil \
      python3-requests python3-scipy python3-seaborn python3-sklearn python3-sympy \
      nodejs node-typescript npm \
      r-cran-irkernel && \
    rm -rf /var/lib/apt/lists/*

# Debian's pip otherwise installs only into a virtual environment, which the kernel does not use.
ENV LANG=C.UTF-8 PIP_BREAK_SYSTEM_PACKAGES=1
