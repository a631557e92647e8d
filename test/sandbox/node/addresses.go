package node

import (
	"errors"
	"fmt"
	"math/rand/v2"
)

// An addressPool hands out pod addresses from a loopback /16. The network and
// the first address are random, so that sandboxes can run side by side, and a
// freed address is the last to be used again.
type addressPool struct {
	network int
	next    uint16
	used    map[string]bool
}

func newAddressPool() *addressPool {
	return &addressPool{network: 1 + rand.IntN(254), next: uint16(rand.Uint32()), used: map[string]bool{}}
}

func (p *addressPool) take() (string, error) {
	for range 1 << 16 {
		p.next++
		ip := fmt.Sprintf("127.%d.%d.%d", p.network, p.next>>8, p.next&0xff)
		if last := p.next & 0xff; last != 0 && last != 0xff && !p.used[ip] {
			p.used[ip] = true
			return ip, nil
		}
	}
	return "", errors.New("no pod address is free")
}

func (p *addressPool) release(ip string) { delete(p.used, ip) }
