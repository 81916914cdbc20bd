"""The graph as an ONNX model, run by ONNX Runtime."""
