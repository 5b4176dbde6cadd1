package dns

import (
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

// excessPerSecond is the most by which a second's UDP answers to one network may outweigh its queries.
const excessPerSecond = 128 << 10

var budgetSeed = maphash.MakeSeed()

// budget keeps forged queries from turning the server into an amplifier. Networks share a fixed number of
// counters, so that forging many addresses takes no memory.
type budget struct {
	mu     sync.Mutex
	second int64
	spent  [4096]int32
}

// spend reports whether an answer may exceed its query by so many bytes.
func (b *budget) spend(to netip.Addr, excess int) bool {
	if to = to.Unmap(); to.IsLoopback() || excess <= 0 {
		return true
	}
	bits := 24
	if to.Is6() {
		bits = 56
	}
	spent := &b.spent[maphash.Comparable(budgetSeed, netip.PrefixFrom(to, bits).Masked())%uint64(len(b.spent))]
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now().Unix(); now != b.second {
		b.second = now
		clear(b.spent[:])
	}
	if int(*spent)+excess > excessPerSecond {
		return false
	}
	*spent += int32(excess)
	return true
}
