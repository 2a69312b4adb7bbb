package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"
	"syscall"
)

// zone is a kind of network.
type zone string

const (
	public    zone = "public"
	private   zone = "private"
	loopback  zone = "loopback"
	linkLocal zone = "link-local" // Cloud hosts serve credentials there.
)

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")     // RFC 1122; it reaches this host.
	sharedSpace = netip.MustParsePrefix("100.64.0.0/10") // RFC 6598; VPNs use it too.
	nat64       = netip.MustParsePrefix("64:ff9b::/96")  // RFC 6052; it ends in an IPv4 address.
)

func zoneOf(peer netip.AddrPort) zone {
	addr := peer.Addr().Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	switch {
	case addr.IsLoopback(), addr.IsUnspecified(), thisNetwork.Contains(addr):
		return loopback
	case !addr.IsGlobalUnicast():
		return linkLocal
	case addr.IsPrivate(), sharedSpace.Contains(addr):
		return private
	}
	return public
}

// mayName reports whether a server in zone z may send the check to other.
func (z zone) mayName(other zone) bool {
	return other == z || other == public || z == loopback && other == private
}

var errInward = errors.New("not followed")

// guard keeps a server from pointing the check further inward than the server
// is itself. It judges the addresses that are dialled, so neither a DNS answer
// nor a redirect gets past it.
type guard struct {
	zoneOf func(netip.AddrPort) zone
	// server is the zone of the first connection, which is to the user's own URL.
	server atomic.Pointer[zone]
}

// transport uses no proxy, since a proxy would hide the address from the guard.
func (g *guard) transport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		DialContext:            g.dial,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: 256 << 10,
	}
}

func (g *guard) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Control: g.permit}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	g.server.CompareAndSwap(nil, new(g.zoneOf(conn.RemoteAddr().(*net.TCPAddr).AddrPort())))
	return conn, nil
}

func (g *guard) permit(_, address string, _ syscall.RawConn) error {
	peer, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	if server, other := g.server.Load(), g.zoneOf(peer); server != nil && !server.mayName(other) {
		return fmt.Errorf("%w: a %s server may not send the check to a %s address", errInward, *server, other)
	}
	return nil
}
