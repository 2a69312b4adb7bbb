package session

import (
	"crypto/rand"
	"net/http"
	"strings"
)

// The official Go client gives up a whole session once its listening stream has
// ended six times without a new event id. Tokens expire more often than that in
// a quiet hour, so a stream that we end gets an id of ours: a prefix, a word
// that is new each time, and the upstream's last id.
const (
	lastEventID  = "Last-Event-Id"
	markerPrefix = "mcp_auth."
)

// Marker returns the lines that give a stream a new event id, given the header
// of the request that opened it. They have no data, so they are no event.
func Marker(request http.Header) string {
	return "id: " + markerPrefix + rand.Text() + "." + request.Get(lastEventID) + "\n\n"
}

// Unmark gives the upstream its own last event id back, or none.
func Unmark(request http.Header) {
	marked, ok := strings.CutPrefix(request.Get(lastEventID), markerPrefix)
	if !ok {
		return
	}
	if _, own, _ := strings.Cut(marked, "."); own != "" {
		request.Set(lastEventID, own)
	} else {
		request.Del(lastEventID)
	}
}
