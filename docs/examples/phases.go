// Reports two phases to the truready sidecar, with the stock gRPC health server.
package main

import (
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	pb "google.golang.org/grpc/health/grpc_health_v1"
)

func main() {
	listener, err := net.Listen("tcp", os.Getenv("TRUREADY_CONTROLLER"))
	if err != nil {
		log.Fatal(err)
	}
	phases, server := health.NewServer(), grpc.NewServer()
	pb.RegisterHealthServer(server, phases)
	go server.Serve(listener)

	phase := func(name string, run func() error) {
		phases.SetServingStatus(name, pb.HealthCheckResponse_NOT_SERVING)
		if err := run(); err != nil {
			log.Fatalf("%s: %v", name, err)
		}
		phases.SetServingStatus(name, pb.HealthCheckResponse_SERVING)
	}
	phase("config", func() error { _, err := os.ReadFile(os.Args[1]); return err })
	phase("plugins", func() error { log.Print("load the plugins here"); return nil })

	select {} // run the controller here
}
