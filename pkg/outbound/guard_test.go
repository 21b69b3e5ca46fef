package outbound

import (
	"net"
	"net/url"
	"testing"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

func code(err error) problem.Code {
	if err == nil {
		return ""
	}
	return problem.All(err)[0].Code
}

// Nothing here dials: the guard is asked directly.
func TestAddresses(t *testing.T) {
	for want, addresses := range map[problem.Code][]string{
		"":                 {"192.0.2.1", "10.0.0.1", "172.16.0.1", "100.100.100.201", "2001:db8::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::c000:201"},
		"address.loopback": {"127.0.0.1", "127.9.9.9", "::1", "::1%lo", "::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::7f00:1"},
		"address.forbidden": {
			"169.254.169.254", "169.254.170.2", "fe80::1", "fe80::1%eth0", "fd00:ec2::254", "fd00:ec2::254%eth0", "fd00:ec2::23",
			"100.100.100.200", "168.63.129.16", "192.0.0.192", "0.0.0.0", "0.1.2.3", "::", "224.0.0.1", "ff02::1", "255.255.255.255",
			"::ffff:169.254.169.254", "::ffff:100.100.100.200", "::ffff:0.0.0.0", "::169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1",
		},
	} {
		for _, address := range addresses {
			for _, allow := range []bool{false, true} {
				want := want
				if allow && want == "address.loopback" {
					want = ""
				}
				c, host := New(Options{AllowLoopback: allow}), net.JoinHostPort(address, "80")
				dialling := code(c.guard.control("tcp", host, nil))
				saving := code(c.CheckURL("url", &url.URL{Scheme: "http", Host: host}).Err())
				if dialling != want || saving != want {
					t.Errorf("%s, loopback allowed %t: %q when dialling and %q when saving, want %q", address, allow, dialling, saving, want)
				}
			}
		}
	}
}

func TestCheckURL(t *testing.T) {
	for text, want := range map[string]problem.Code{
		"https://example.com/a":      "",
		"HTTP://Example.COM.:8080":   "",
		"http://billing_api":         "",
		"ftp://example.com":          "url.scheme",
		"http:///path":               "url.host",
		"http://example.com:0":       "url.host",
		"http://example.com:65536":   "url.host",
		"http://a..example":          "url.host",
		"http://例子.example":          "url.host",
		"http://2130706433":          "url.host",
		"http://0x7f.0x1":            "url.host",
		"http://localhost:9000":      "address.loopback",
		"http://app.LOCALHOST.:9000": "address.loopback",
	} {
		u, err := url.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := code(New(Options{}).CheckURL("url", u).Err()); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
