package tutorial

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	errorName   = regexp.MustCompile(`^(Err[A-Z]\w*|([A-Z]\w*)?Error)$`)
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func files(t *testing.T, root string, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, found, pattern)
		paths = append(paths, found...)
	}
	return paths
}

func checkLinks(t *testing.T, root string) {
	for _, page := range files(t, root, "README.md", "docs/*.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || anchor == "" {
				continue
			}
			var anchors []string
			for _, h := range heading.FindAllStringSubmatch(read(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, anchor, "%s links to %s", page, target)
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) { checkLinks(t, testenv.Root()) }

func TestTheErrorReferenceHasEveryExportedError(t *testing.T) {
	page := read(t, filepath.Join(testenv.Root(), "docs/errors.md"))
	var names, missing []string
	for _, path := range files(t, testenv.Root(), "archive/*.go", "backup/*.go", "cgo/*/*.go", "cluster/*.go", "cluster/*/*.go") {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			var declared []*ast.Ident
			switch node := node.(type) {
			case *ast.FuncDecl:
				return false
			case *ast.ValueSpec:
				declared = node.Names
			case *ast.TypeSpec:
				declared = []*ast.Ident{node.Name}
			}
			for _, name := range declared {
				if errorName.MatchString(name.Name) {
					names = append(names, file.Name.Name+"."+name.Name)
				}
			}
			return true
		})
	}
	require.NotEmpty(t, names)
	for _, name := range names {
		if !strings.Contains(page, name+"`") {
			missing = append(missing, name)
		}
	}
	assert.Empty(t, missing, "give each its cause and cure in docs/errors.md")
}
