package outbound

import (
	"context"
	"crypto/tls"
	"net"
)

// Dial opens a TCP connection through the guard, for protocols other than HTTP. MaxConns does not count it.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	return c.pool.transport.DialContext(ctx, "tcp", address)
}

// TLSConfig verifies host against the client's certificate authorities.
func (c *Client) TLSConfig(host string) *tls.Config {
	return &tls.Config{ServerName: host, RootCAs: c.pool.transport.TLSClientConfig.RootCAs}
}
