package text_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/steptable/steptable/internal/text"
)

func TestIndentJSONAgreesWithTheStandardLibrary(t *testing.T) {
	t.Parallel()
	for _, document := range []string{`1`, `"a"`, `[]`, `{"a": {}, "b\"[": [1, [], {"c": "\\"}, null], "d": ",:"}`} {
		var want bytes.Buffer
		if err := json.Indent(&want, []byte(document), "", "  "); err != nil {
			t.Fatal(err)
		}
		if got := text.IndentJSON([]byte(document)); string(got) != want.String() {
			t.Errorf("got %s, want %s", got, &want)
		}
	}
	for _, damaged := range []string{``, `[`, `"a\`} {
		if got := text.IndentJSON([]byte(damaged)); string(got) != damaged {
			t.Errorf("%q became %q", damaged, got)
		}
	}
}

func TestIndentJSONGrowsWithSizeAndNotDepth(t *testing.T) {
	t.Parallel()
	deep := strings.Repeat("[1,", 9000) + "2" + strings.Repeat("]", 9000)
	got := string(text.IndentJSON([]byte(deep)))
	if len(got) > len(deep)+1000 || strings.Join(strings.Fields(got), "") != deep {
		t.Errorf("%d bytes became %d: %.200s", len(deep), len(got), got)
	}
}
