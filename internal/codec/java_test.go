package codec_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/testenv"
)

var javaPackages = map[string]string{
	"clustermsg":  "io.aeron.cluster.codecs",
	"clustermark": "io.aeron.cluster.codecs.mark",
	"nodestate":   "io.aeron.cluster.codecs.node",
	"archivemsg":  "io.aeron.archive.codecs",
	"archivemark": "io.aeron.archive.codecs.mark",
}

// newerThanJava names the field that ends each of these messages' blocks, and that Java 1.49.3 lacks.
var newerThanJava = map[string]string{
	"NewLeadershipTerm":          "CommitPosition",
	"JoinLog":                    "IsStandby",
	"BackupQuery":                "LogPosition",
	"ServiceTerminationPosition": "AckRequired",
}

// describe writes a message's fields as codec.Encode reads them.
func describe(v reflect.Value) (text string) {
	for f, value := range v.Fields() {
		switch data, isData := reflect.TypeAssert[[]byte](value); {
		case newerThanJava[v.Type().Name()] == f.Name:
		case isData:
			text += fmt.Sprintf(" %s='%s", f.Name, data)
		case value.Kind() == reflect.Slice:
			text += fmt.Sprintf(" %s=[%d", f.Name, value.Len())
			for _, entry := range value.Seq2() {
				text += " {" + describe(entry) + " }"
			}
			text += " ]"
		case value.Kind() == reflect.Bool:
			text += fmt.Sprintf(" %s=%d", f.Name, map[bool]int{true: 1}[value.Bool()])
		default:
			text += fmt.Sprintf(" %s=%d", f.Name, value.Interface())
		}
	}
	return text
}

func TestEveryMessageIsEncodedAsJavaEncodesIt(t *testing.T) {
	var requests, want []string
	for _, k := range everyMessage {
		m := k.random(3)
		v := reflect.ValueOf(m).Elem()
		name := strings.NewReplacer("ID", "Id", "URI", "Uri").Replace(v.Type().Name())
		class := javaPackages[path.Base(v.Type().PkgPath())] + "." + name
		requests = append(requests, class+describe(v))

		encoded := m.Append(nil)
		h, _ := sbe.ReadHeader(encoded)
		if newer := v.FieldByName(newerThanJava[name]); newer.IsValid() {
			h.BlockLength -= max(int(newer.Type().Size()), 4)
			encoded = resizeBlock(encoded, k.headerLength, h.BlockLength, h.Version)
		}
		want = append(want, fmt.Sprintf("%s %d %d %d %x.", class, h.TemplateID, h.SchemaID, h.BlockLength, encoded[k.headerLength:]))
	}
	file := filepath.Join(t.TempDir(), "messages")
	require.NoError(t, os.WriteFile(file, []byte(strings.Join(requests, "\n")), 0o644))
	java := testenv.Java(t, "codec.Encode", nil, file)
	require.NoError(t, java.Wait())
	require.Equal(t, want, java.Lines())
}
