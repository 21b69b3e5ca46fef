package outbound

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxIdle keeps the connections of every-second jobs and no others. A request that crosses the server's close
// cannot be resent, and servers close idle connections after 2 or 5 s, just when a job of that period fires.
const maxIdle = 1500 * time.Millisecond

type pool struct {
	transport *http.Transport
	// inUse holds a token for each call that has, or is opening, a connection.
	inUse chan struct{}

	mu sync.Mutex
	// idle is oldest first, and has no empty entries.
	idle  map[origin][]*conn
	idles int
}

type conn struct {
	*http.ClientConn
	to        origin
	idleSince time.Time
	expiry    *time.Timer
}

// take returns a connection for one request. The caller gives it back, whatever its state.
func (p *pool) take(ctx context.Context, to origin) (*conn, error) {
	select {
	case p.inUse <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("all %d connections are in use: %w", cap(p.inUse), context.Cause(ctx))
	}
	for c := p.newest(to); c != nil; c = p.newest(to) {
		// Timers do not run while a Lambda is frozen, so look at the wall clock too.
		if time.Since(c.idleSince).Abs() < maxIdle && c.Reserve() == nil {
			return c, nil
		}
		c.Close()
	}
	p.trim(cap(p.inUse))
	opened, err := p.transport.NewClientConn(ctx, to.scheme, to.address)
	if err != nil {
		<-p.inUse
		return nil, err
	}
	return &conn{ClientConn: opened, to: to}, nil
}

func (p *pool) give(c *conn) {
	defer func() { <-p.inUse }()
	if c.Available() == 0 {
		c.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c.idleSince = time.Now().Round(0)
	if c.expiry == nil {
		c.expiry = time.AfterFunc(maxIdle, func() { p.expire(c) })
	} else {
		c.expiry.Reset(maxIdle)
	}
	p.idle[c.to] = append(p.idle[c.to], c)
	p.idles++
}

// newest takes the connection that was used last, so that those a burst left over expire.
func (p *pool) newest(to origin) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(p.idle[to]); n > 0 {
		return p.remove(to, n-1)
	}
	return nil
}

func (p *pool) expire(c *conn) {
	p.mu.Lock()
	i := slices.Index(p.idle[c.to], c)
	if i >= 0 {
		p.remove(c.to, i)
	}
	p.mu.Unlock()
	if i >= 0 {
		c.Close()
	}
}

// trim closes idle connections while more than limit are open.
func (p *pool) trim(limit int) {
	var spare []*conn
	p.mu.Lock()
	keep := limit - len(p.inUse)
	for to := range p.idle {
		if p.idles <= keep {
			break
		}
		for p.idles > keep && len(p.idle[to]) > 0 {
			spare = append(spare, p.remove(to, 0))
		}
	}
	p.mu.Unlock()
	for _, c := range spare {
		c.Close()
	}
}

// remove needs p.mu.
func (p *pool) remove(to origin, i int) *conn {
	c := p.idle[to][i]
	c.expiry.Stop()
	p.idles--
	if p.idle[to] = slices.Delete(p.idle[to], i, i+1); len(p.idle[to]) == 0 {
		delete(p.idle, to)
	}
	return c
}
