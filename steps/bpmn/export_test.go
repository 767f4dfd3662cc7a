package bpmn_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"log"
	"strings"
	"testing"

	"github.com/steptable/steptable/steps"
	"github.com/steptable/steptable/steps/bpmn"
)

type order struct{}

func work(context.Context, *order) error { return nil }

func ExampleExport() {
	document, err := bpmn.Export(steps.Define("checkout",
		steps.Call("charge card", work).Undo(work),
		steps.Call("send receipt", work),
	))
	if err != nil {
		log.Fatal(err)
	}

	var read struct {
		Tasks []struct {
			Name string `xml:"name,attr"`
		} `xml:"process>serviceTask"`
	}
	if err := xml.Unmarshal([]byte(document), &read); err != nil {
		log.Fatal(err)
	}
	for _, task := range read.Tasks {
		fmt.Println(task.Name)
	}
	// Output:
	// charge card
	// charge card (undo)
	// send receipt
}

func TestExportRefusesWhatCannotBeDrawn(t *testing.T) {
	for want, definition := range map[string]steps.Definition[order]{
		"is defined twice":        steps.Define("twice", steps.Call("pay", work), steps.Call("pay", work)),
		"has a name but no steps": steps.Named[order]("elsewhere"),
		"steps.Define":            {},
	} {
		if _, err := bpmn.Export(definition); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error is %v, want one that says %q", err, want)
		}
	}
}
