package outbound

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

var (
	errForbidden = problem.Template{Code: "address.forbidden", Message: "{address} is a link-local, metadata, multicast or unspecified address, which is never called", Fix: "use the service's own address"}
	errLoopback  = problem.Template{Code: "address.loopback", Message: "{address} is the scheduler's own machine, which this installation does not call", Fix: "use an address that the scheduler can reach over the network"}
	errScheme    = problem.Template{Code: "url.scheme", Message: "the URL does not start with http:// or https://", Fix: "write it in full, as in https://example.com/hook"}
	errHost      = problem.Template{Code: "url.host", Message: `"{host}" is not a valid host`, Fix: "give an IP address or an ASCII name (xn-- form for others), and any port from 1 to 65535"}
)

// Refused reports whether err says that an address is one the client may not call.
func Refused(err error) bool { return errForbidden.Matches(err) || errLoopback.Matches(err) }

// forbidden is what netip's own classes leave out.
var forbidden = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("fd00:ec2::/32"),          // AWS metadata and credentials
	netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba Cloud
	netip.MustParsePrefix("168.63.129.16/32"),       // Azure
	netip.MustParsePrefix("fd20:ce::254/128"),       // Google Cloud
	netip.MustParsePrefix("192.0.0.192/32"),         // Oracle Cloud
	netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle Cloud
}

// carriers are IPv6 ranges that hold an IPv4 address just after the prefix.
var carriers = []netip.Prefix{
	netip.MustParsePrefix("::ffff:0:0/96"), // mapped
	netip.MustParsePrefix("::/96"),         // compatible
	netip.MustParsePrefix("64:ff9b::/96"),  // NAT64
	netip.MustParsePrefix("2002::/16"),     // 6to4
}

type guard struct{ allowLoopback bool }

// control sees each address after DNS and before the connection, so no name can lead round it.
func (g guard) control(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return fmt.Errorf("check address: %w", err)
	}
	return g.check("", to.Addr()).Err()
}

func (g guard) check(field string, given netip.Addr) problem.List {
	addr := destination(given)
	fault := errForbidden
	switch {
	case addr.IsLoopback() && g.allowLoopback:
		return nil
	case addr.IsLoopback():
		fault = errLoopback
	case addr.IsGlobalUnicast() && !slices.ContainsFunc(forbidden, func(p netip.Prefix) bool { return p.Contains(addr) }):
		return nil
	}
	return problem.List{fault.At(field, problem.Args{"address": given.String()})}
}

// destination strips the disguises of an address: a zone, or an IPv6 wrapping.
func destination(addr netip.Addr) netip.Addr {
	addr = addr.WithZone("")
	for _, carrier := range carriers {
		if carrier.Contains(addr) && addr != netip.IPv6Loopback() {
			return netip.AddrFrom4([4]byte(addr.AsSlice()[carrier.Bits()/8:]))
		}
	}
	return addr
}

// A name whose last label is a number is an IPv4 address in a form that only some resolvers read.
var (
	hostName    = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	numericName = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// CheckURL returns the faults of a URL that show without DNS, for the time when it is saved.
func (c *Client) CheckURL(field string, u *url.URL) problem.List {
	if u.Scheme != "http" && u.Scheme != "https" {
		return problem.List{errScheme.At(field, nil)}
	}
	badHost := problem.List{errHost.At(field, problem.Args{"host": u.Host})}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return badHost
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil {
		return c.guard.check(field, addr)
	}
	name := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	switch {
	case !hostName.MatchString(name) || numericName.MatchString(name):
		return badHost
	case strings.HasSuffix("."+name, ".localhost") && !c.guard.allowLoopback:
		return problem.List{errLoopback.At(field, problem.Args{"address": name})}
	}
	return nil
}
