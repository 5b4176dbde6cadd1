package snapshot

// Suspicion is what proxies' reports hold against an instance. Zero is nothing.
type Suspicion uint8

// The suspicions. A check settles the first two. An instance that is failing or slow would pass one, so it is avoided.
const (
	Unreachable Suspicion = iota + 1
	Unanswering
	Failing
	Slow
)

// Checked instances get a proxy's traffic only while they pass its checks. Clients that cannot check take no notice.
func (s Suspicion) Checked() bool { return s == Unreachable || s == Unanswering }

// Avoided instances get a proxy's traffic only while it has no other to call.
func (s Suspicion) Avoided() bool { return s == Failing || s == Slow }

// Reason completes "it is suspect, because".
func (s Suspicion) Reason() string {
	return [...]string{
		Unreachable: "a proxy reported that it could not connect",
		Unanswering: "a proxy reported a call that it did not answer",
		Failing:     "its calls fail while its siblings' succeed",
		Slow:        "it is far slower than its siblings",
	}[s]
}

// IsChecked reports whether a silent lease or a report has proxies check the instance.
func (c *Candidate) IsChecked() bool { return c.Suspect || c.Suspicion.Checked() }
