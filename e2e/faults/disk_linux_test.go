package faults

import (
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A limit on the size of files acts as a disk that fills up: the write that
// crosses it is cut short, and later ones fail. Unlike /dev/full, it can end.
func TestADiskThatFillsAndIsFreed(t *testing.T) {
	t.Parallel()
	s := start(t, "call_log file {{dir}}/calls.log")
	person, forger := s.callers(t)
	returned := s.atRest(t)

	var free unix.Rlimit
	check(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, nil, &free))
	check(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 5000, Max: free.Max}, nil))
	s.burst(t, 20, person, forger)
	s.Stderr.Wait(t, "mcp_auth", "file too large")
	check(t, unix.Prlimit(s.PID(), unix.RLIMIT_FSIZE, &free, nil))
	s.burst(t, 5, person.under("freed"), forger)
	returned()
	s.Stop(t)

	// Each line is whole in the file or on stderr, and the one that was cut spoils no other.
	file := s.ReadFile(t, "calls.log")
	log, cut := s.Stderr.Lines(`"event":"tools/call"`), 0
	for line := range strings.Lines(file) {
		if json.Valid([]byte(line)) {
			log = append(log, strings.TrimSuffix(line, "\n"))
		} else {
			cut++
		}
	}
	s.auditLog(t, strings.Join(log, "\n")+"\n")
	if freed := strings.Count(file, "person, freed"); cut > 1 || freed != 20 {
		t.Errorf("the file has %d cut lines, and %d of the 20 that came once there was room", cut, freed)
	}
}
