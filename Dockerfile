FROM python:3.15-slim

# LightGBM needs OpenMP.
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -r /var/lib/apt/lists/*

# With server,cluster,deep the image also trains cnn and rnn.
ARG EXTRAS=server,cluster
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[$EXTRAS]" \
    && install /source/deploy/make-secrets /usr/local/bin/ && rm -r /source \
    && useradd --create-home --uid 10001 vicinal && install -d -o vicinal -m 700 /secrets

USER 10001
WORKDIR /home/vicinal
ENV NUMBA_CACHE_DIR=/home/vicinal/kernels
RUN vicinal compile

ENV VICINAL_HOST=0.0.0.0
EXPOSE 50051
CMD ["vicinal", "serve"]
