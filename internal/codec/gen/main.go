// Command gen writes the codec packages from the schemas in the Aeron jar.
// It runs in internal/codec, through go generate.
package main

import (
	"archive/zip"
	"bytes"
	_ "embed"
	"fmt"
	"go/format"
	"log"
	"os"
	"path/filepath"
	"text/template"

	"github.com/skein/skein/internal/rig"
)

// source says where a package's schema is and what it describes.
type source struct {
	pkg, entry, subject string
	amend               func(*xmlSchema) error
}

var sources = []source{
	{"clustermsg", "cluster/aeron-cluster-codecs.xml", "the cluster's protocol, log and snapshot messages", addNewerClusterFields},
	{"clustermark", "cluster/aeron-cluster-mark-codecs.xml", "the header of a cluster mark file", nil},
	{"nodestate", "cluster/aeron-cluster-node-state-codecs.xml", "the records of a member's node-state file", nil},
	{"archivemsg", "archive/aeron-archive-codecs.xml", "the archive's protocol messages and catalog records", nil},
	{"archivemark", "archive/aeron-archive-mark-codecs.xml", "the header of an archive mark file", nil},
}

//go:embed codec.go.tmpl
var templateText string

var templates = template.Must(template.New("").Parse(templateText))

func main() {
	jar, err := rig.Jar()
	if err != nil {
		log.Fatal(err)
	}
	files, err := generate(jar)
	if err != nil {
		log.Fatal(err)
	}
	for path, text := range files {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the text of each generated file by its path under internal/codec.
func generate(jarPath string) (map[string][]byte, error) {
	jar, err := zip.OpenReader(jarPath)
	if err != nil {
		return nil, err
	}
	defer jar.Close()

	files := map[string][]byte{}
	var schemas []*schema
	for _, src := range sources {
		s, err := loadSchema(jar, src)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", src.entry, err)
		}
		schemas = append(schemas, s)
		if files[filepath.Join(src.pkg, src.pkg+"_gen.go")], err = render("package", s); err != nil {
			return nil, fmt.Errorf("%s: %w", src.entry, err)
		}
	}
	files["messages_gen_test.go"], err = render("list", schemas)
	return files, err
}

func render(name string, data any) ([]byte, error) {
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, name, data); err != nil {
		return nil, err
	}
	return format.Source(text.Bytes())
}
