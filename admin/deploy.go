package admin

import (
	"errors"
	"io"
	"net/http"

	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
)

type deployResult struct {
	Report      files.Report              `json:"report"`
	Deployments []orchestrator.Deployment `json:"deployments"`
}

func (c *console) addDeploy() {
	c.page("GET /deploy", RoleAdmin, func(r *request) error { return r.render(deployView(nil)) })
	c.page("POST /deploy", RoleAdmin, submitDeploy)
	fileTypes := []string{"application/xml", "application/json"}
	answer(c, "POST /api/deployments", operation{id: "deployFile", summary: "Deploy a BPMN or JSON file", role: RoleAdmin, consumes: fileTypes},
		func(r *request) (*deployResult, error) {
			data, err := readDefinition(r.Body)
			if err != nil {
				return nil, err
			}
			return deploy(r, data)
		})
	answer(c, "POST /api/deployments/check", operation{id: "checkFile", summary: "Say what a file needs and what is wrong with it, and store nothing", role: RoleAdmin, consumes: fileTypes},
		func(r *request) (files.Report, error) {
			data, err := readDefinition(r.Body)
			return files.Check(data), err
		})
}

// readDefinition reads just enough for the loader to refuse a file that is too large.
func readDefinition(file io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, files.MaxBytes+1))
	if err != nil {
		return nil, invalid("the file cannot be read: %w", err)
	}
	return data, nil
}

func deploy(r *request, data []byte) (*deployResult, error) {
	file, err := files.Load(data)
	if err != nil {
		return nil, err
	}
	deployments, err := r.engine.Deploy(r.Context(), file)
	if err != nil {
		return nil, err
	}
	for _, d := range deployments {
		r.console.config.Logger.InfoContext(r.Context(), "console: deployed", "actor", r.actor.Name, "process", d.Process, "version", d.Version)
	}
	return &deployResult{file.Report, deployments}, nil
}

func deployView(result *deployResult) view {
	return view{Template: "deploy", Title: "Deploy a file", Section: "Processes", Data: result}
}

func submitDeploy(r *request) error {
	result, err := deployUpload(r)
	v := deployView(result)
	if err != nil {
		v.Problem = r.problemOf(err)
	} else if len(result.Report.Faults) > 0 {
		v.Problem = &problem{http.StatusUnprocessableEntity, "invalid_definition", "The file has faults, so nothing was deployed."}
	}
	return r.render(v)
}

func deployUpload(r *request) (*deployResult, error) {
	// The body's limit is the memory's too, so that nothing is written to disk.
	if err := r.ParseMultipartForm(r.console.config.MaxBodyBytes); err != nil {
		return nil, invalid("the form cannot be read: %w", err)
	}
	file, _, err := r.FormFile("file")
	if err != nil {
		return nil, invalid("choose a file first")
	}
	defer file.Close()
	data, err := readDefinition(file)
	if err != nil {
		return nil, err
	}
	if r.PostForm.Has("deploy") {
		if result, err := deploy(r, data); !errors.Is(err, orchestrator.ErrInvalidDefinition) {
			return result, err
		}
	}
	return &deployResult{Report: files.Check(data)}, nil
}
