package inert

import "testing"

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`Zürich "x" \ 日本`:  `Zürich "x" \ 日本`,
		"a\x1b[2J\r\n":     `a\x1b[2J\r\n`,
		"\u009b\u202e\x7f": `\u009b\u202e\x7f`,
		"\x9b":             `\x9b`,
	} {
		if got := Text(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestJSON(t *testing.T) {
	const want = "[\n" + `"é\u009b\u202e\udb40\udc41"]`
	if got := JSON([]byte("[\n\"é\u009b\u202e\U000E0041\"]")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
