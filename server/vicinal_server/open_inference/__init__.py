"""The handlers of the Open Inference Protocol, which KServe, Triton and MLServer clients speak."""
