package auth

// MayActAs says whether the caller may hold a certificate that names an app. Only the register role gives that right.
func (c *Caller) MayActAs(app string) error {
	if err := c.MayWrite(Write{App: app}); err != nil {
		return err
	}
	// On a port that other hosts can reach, even a caller from loopback may be a proxy that speaks for them.
	if IsLoopback(c.guard.eureka.addr) && c.addr.IsLoopback() && !c.forwarded {
		return nil
	}
	if c.anonymous() {
		return c.refused(unauthorized("beyond loopback, a certificate needs a credential with the register role"))
	}
	// A peer can replicate a root, and an operator can retire the roots and withdraw inbound ports.
	if anonymous := c.guard.policy.Load().anonymous; anonymous.has(Peer) || anonymous.has(Operate) {
		return c.refused(forbidden("no certificate is issued while anonymous callers have the peer or operate role, " +
			"with which anyone could change the roots; narrow access.anonymous"))
	}
	return nil
}
