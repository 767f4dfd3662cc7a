package encryption_test

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/steptable/steptable/encryption"
	"github.com/steptable/steptable/internal/dev/enginetest"
	"github.com/steptable/steptable/orchestrator"
)

func TestParseKeys(t *testing.T) {
	first, second := encryption.NewKey("2031"), encryption.NewKey("old")
	a, b := base64.StdEncoding.EncodeToString(first.Secret), base64.RawStdEncoding.EncodeToString(second.Secret)
	for _, list := range []string{"2031:" + a + ",old:" + b, " 2031:" + a + ", old:" + b + "\n", "2031:" + a + "\r\nold:" + b + "\r\n"} {
		keys, err := encryption.ParseKeys(list)
		enginetest.Check(t, err)
		enginetest.Equal(t, "the same keys", reflect.DeepEqual(keys, encryption.Local{first, second}), true)
	}
	for list, want := range map[string]string{
		"": "no keys", a: "a name, a colon and a secret", "k:" + a[:20]: "15 bytes", "k:" + a + ",k:" + b: "two keys", "é:" + a: "letters",
	} {
		_, err := encryption.ParseKeys(list)
		enginetest.ErrorIs(t, err, orchestrator.ErrInvalid)
		enginetest.Mentions(t, err.Error(), want)
		enginetest.Equal(t, "readable", strings.Contains(err.Error(), a[:20]), false)
	}
}

func TestAKeyPrintsWithoutItsSecret(t *testing.T) {
	keys := encryption.Local{encryption.NewKey("k1")}
	enginetest.Equal(t, "the result", fmt.Sprintf("%v %+v %#v", keys, keys, keys), "[k1] [k1] encryption.Local{k1}")
}
