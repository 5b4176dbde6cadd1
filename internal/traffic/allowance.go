package traffic

// The limits on what reports can make a node hold. Services and instances need none: they must be in the catalog.
const (
	maxEdges = 60_000
	// maxVersions is for each service.
	maxVersions  = 100
	maxNameBytes = 255
	// maxCount is for one statistic in one report.
	maxCount = 1 << 30
)

// Other stands for the callers or the versions that are past a limit.
const Other = "(other)"

// allowance shares out a limited number of entries. No credential may take more than three quarters of what the
// others leave, so one that makes up names cannot shut the rest out.
type allowance struct {
	free int
	held map[string]int
}

func newAllowance(limit int) allowance { return allowance{free: limit, held: map[string]int{}} }

func (a *allowance) hasRoom(credential string) bool { return a.held[credential] < 3*a.free }

func (a *allowance) take(credential string) {
	a.held[credential]++
	a.free--
}

func (a *allowance) giveBack(credential string) {
	a.free++
	if a.held[credential]--; a.held[credential] == 0 {
		delete(a.held, credential)
	}
}
