"""A collector on gRPC's and OpenTelemetry's own libraries: `GRPC_PORT HTTP_PORT`.

It prints each export as a line of JSON, and takes only those with the header `x-key: hunter 2`.
"""

import gzip
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as service
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)

KEY = "hunter 2"


def show(protocol: str, request: ExportMetricsServiceRequest) -> None:
    sys.stdout.write(json.dumps({"protocol": protocol, **json_format.MessageToDict(request)}) + "\n")
    sys.stdout.flush()


class Grpc(service.MetricsServiceServicer):
    def Export(self, request: ExportMetricsServiceRequest, context: grpc.ServicerContext) -> object:
        if dict(context.invocation_metadata()).get("x-key") != KEY:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "no key")
        show("grpc", request)
        return ExportMetricsServiceResponse()


class Http(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
        status = 404 if self.path != "/v1/metrics" else 200 if self.headers["x-key"] == KEY else 401
        if status == 200 and self.headers["content-type"] == "application/json":
            show("http/json", json_format.Parse(body, ExportMetricsServiceRequest()))
        elif status == 200:
            show("http/protobuf", ExportMetricsServiceRequest.FromString(body))
        self.send_response(status)
        self.end_headers()


server = grpc.server(ThreadPoolExecutor(1))
service.add_MetricsServiceServicer_to_server(Grpc(), server)
server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
server.start()
HTTPServer(("127.0.0.1", int(sys.argv[2])), Http).serve_forever()
