//go:build go1.26

package truready

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"truready.dev/truready/internal/testkit"
)

// plainServer serves without a certificate.
type plainServer struct {
	webhook.Server
	listening chan string
}

func (s plainServer) Start(ctx context.Context) error {
	server := httptest.NewServer(s.WebhookMux())
	defer server.Close()
	s.listening <- server.URL
	<-ctx.Done()
	return nil
}

func serveWebhook(t *testing.T, ctx context.Context, linger time.Duration) (*webhookServer, func() bool, chan error) {
	plain, ended := plainServer{webhook.NewServer(webhook.Options{}), make(chan string)}, make(chan error, 1)
	server := newWebhookServer(plain, -1)
	server.linger = linger
	server.Register("/validate", http.NotFoundHandler())
	go func() { ended <- server.Start(ctx) }()
	url := testkit.Receive(t, plain.listening)
	return server, func() bool {
		response, err := http.Get(url + "/validate")
		testkit.Must(t, err)
		defer response.Body.Close()
		return response.Close
	}, ended
}

func TestAWebhookServerClosesConnectionsOnlyAsItDrainsOrStops(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server, closes, _ := serveWebhook(t, ctx, time.Hour)
	for _, draining := range []bool{false, true, false} {
		if server.draining.Store(draining); closes() != draining {
			t.Errorf("with draining=%v, the connection's fate is the opposite", draining)
		}
	}

	stop()

	testkit.Eventually(t, func() error {
		if !closes() {
			return errors.New("the connection is kept")
		}
		return nil
	})
}

func TestAWebhookServerEndsAfterItHasLingered(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	_, _, ended := serveWebhook(t, ctx, time.Millisecond)
	stop()
	testkit.Must(t, testkit.Receive(t, ended))
}

func TestLingeringLeavesMostOfTheShutdownTimeout(t *testing.T) {
	const second = time.Second
	for timeout, want := range map[time.Duration]time.Duration{-1: second, 0: 0, second: second / 4, 30 * second: second} {
		if got := newWebhookServer(nil, timeout).linger; got != want {
			t.Errorf("with a timeout of %v it lingers for %v", timeout, got)
		}
	}
}
