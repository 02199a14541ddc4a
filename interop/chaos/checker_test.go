package chaos

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCheckerTellsGoodHistoriesFromBad(t *testing.T) {
	type step struct {
		request
		*reply
	}
	var (
		absent  = &reply{Error: "not found"}
		unknown *reply
		held    = func(value string) *reply { return &reply{Value: value} }
		set     = func(value string) request { return request{Verb: "set", Value: value} }
		get     = request{Verb: "get"}
		cas     = func(old, value string) request { return request{Verb: "cas", Old: old, Value: value} }
	)
	for name, c := range map[string]struct {
		steps []step
		good  bool
	}{
		"writes in turn":                   {[]step{{get, absent}, {set("a"), held("")}, {cas("a", "b"), held("a")}, {get, held("b")}}, true},
		"an unknown write never lands":     {[]step{{set("a"), unknown}, {get, absent}}, true},
		"an unknown write lands late":      {[]step{{set("a"), unknown}, {get, absent}, {set("b"), held("")}, {get, held("a")}}, true},
		"an acknowledged write is lost":    {[]step{{set("a"), held("")}, {get, absent}}, false},
		"an overwritten write is lost":     {[]step{{set("a"), held("")}, {set("b"), held("")}, {get, held("b")}}, false},
		"a read is stale":                  {[]step{{set("a"), held("")}, {set("b"), held("a")}, {get, held("a")}}, false},
		"two swaps of one value succeed":   {[]step{{set("a"), held("")}, {cas("a", "b"), held("a")}, {cas("a", "c"), held("a")}}, false},
		"a write is applied twice":         {[]step{{set("a"), held("a")}}, false},
		"an unknown write lands twice":     {[]step{{set("a"), unknown}, {set("b"), held("a")}, {get, held("a")}}, false},
		"an unknown write is taken back":   {[]step{{set("a"), unknown}, {get, held("a")}, {get, absent}}, false},
		"a write is seen before it's made": {[]step{{get, held("a")}, {set("a"), unknown}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			h, k, dir := newHistory(), &keyHistory{}, t.TempDir()
			h.keys = append(h.keys, k)
			for _, s := range c.steps {
				s.Key = "key"
				h.begin(0, k, s.request)(s.reply)
			}
			if err := h.check(dir); c.good {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, "Illegal")
				assert.FileExists(t, filepath.Join(dir, "key.html"))
			}
		})
	}
}
