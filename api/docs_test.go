package api

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")

// TestREADMECompiles builds the README's program, with its opening excerpt as one more function.
func TestREADMECompiles(t *testing.T) {
	blocks := goBlock.FindAllStringSubmatch(read(t, "../README.md"), -1)
	if len(blocks) != 2 {
		t.Fatalf("the README has %d Go blocks; teach this test about the change", len(blocks))
	}
	program := fmt.Sprintf("%s\nfunc _(ctx context.Context, engine *orchestrator.Engine, tx *sql.Tx) {\n%s\ncheck(err)\n}\n", blocks[1][1], blocks[0][1])
	dir := t.TempDir()
	source, overlay := filepath.Join(dir, "main.go"), filepath.Join(dir, "overlay.json")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join("readme", "main.go"): source}})
	for path, content := range map[string][]byte{source: []byte(program), overlay: replace} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-o", os.DevNull, "./readme").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.+)$`)
	noise   = regexp.MustCompile(`[^\pL\pN _-]`)
	code    = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
)

func TestManualLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md", "../CONTRIBUTING.md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(read(t, page), "code"), -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !hasAnchor(read(t, target), match[2]) {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
	}
}

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(strings.ToLower(noise.ReplaceAllString(match[1], "")), " ", "-") == anchor {
			return true
		}
	}
	return false
}

// TestCoreLinksNothingOptional looks at all that a service gets with orchestrator, steps and migrations.
func TestCoreLinksNothingOptional(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"orchestrator", module+"steps", module+"migrations").Output()
	if err != nil {
		t.Fatal(err)
	}
	if optional := regexp.MustCompile(`(?m)^(testing|encoding/xml|.*(prometheus|opentelemetry|expr-lang|cockroachdb|internal/file/|jsonschema|chromedp|embedded-postgres|jackc|cobra).*)$`).FindAll(out, -1); optional != nil {
		t.Errorf("the core links %s", optional)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
