"""Where the controller and the sidecar find each other, unless told otherwise."""

HTTP_PORT = 15480
GRPC_PORT = 15481
CONTROLLER_ADDRESS = "127.0.0.1:15482"

CONTROLLER_VARIABLE = "TRUREADY_CONTROLLER"
POD_NAME_VARIABLE = "TRUREADY_POD_NAME"
