FROM python:3.13-slim

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[server]" && rm -r /source \
    && useradd --create-home vicinal

USER vicinal
WORKDIR /home/vicinal
ENV NUMBA_CACHE_DIR=/home/vicinal/kernels
# This checks the install, and leaves the kernels compiled.
RUN vicinal demo

ENV VICINAL_HOST=0.0.0.0
EXPOSE 50051
CMD ["vicinal", "serve"]
