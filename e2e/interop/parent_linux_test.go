package interop

import "syscall"

// endWithParent covers a test binary that panics or times out, which runs no cleanups.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
