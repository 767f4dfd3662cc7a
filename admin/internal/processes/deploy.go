package processes

import (
	"encoding/base64"
	"errors"
	"io"
	"net/http"

	"github.com/steptable/steptable/admin/internal/web"
	"github.com/steptable/steptable/orchestrator"
	"github.com/steptable/steptable/steps/files"
)

type deployResult struct {
	Report      files.Report              `json:"report"`
	Deployments []orchestrator.Deployment `json:"deployments"`
}

func addDeploy(c *web.Console) {
	c.Page("GET /deploy", web.RoleAdmin, func(r *web.Request) error { return r.Render(deployView(deployData{})) })
	c.Page("POST /deploy", web.RoleAdmin, submitDeploy)
	fileTypes := []string{"application/xml", "application/json"}
	web.Answer(c, "POST /api/deployments", web.Operation{ID: "deployFile", Summary: "Deploy a BPMN, DMN or JSON file", Role: web.RoleAdmin, Consumes: fileTypes},
		func(r *web.Request) (*deployResult, error) {
			data, err := readDefinition(r.Body)
			if err != nil {
				return nil, err
			}
			return deploy(r, data)
		})
	web.Answer(c, "POST /api/deployments/check", web.Operation{ID: "checkFile", Summary: "Say what a file needs and what is wrong with it, and store nothing", Role: web.RoleAdmin, Consumes: fileTypes},
		func(r *web.Request) (files.Report, error) {
			data, err := readDefinition(r.Body)
			return files.Check(data), err
		})
}

// readDefinition reads just enough for the loader to refuse a file that is too large.
func readDefinition(file io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, files.MaxBytes+1))
	if err != nil {
		return nil, web.Invalid("the file cannot be read: %w", err)
	}
	return data, nil
}

func deploy(r *web.Request, data []byte) (*deployResult, error) {
	file, err := files.Load(data)
	if err != nil {
		return nil, err
	}
	deployments, err := r.Engine.DeployAs(r.Context(), file, r.Actor.Name)
	if err != nil {
		return nil, err
	}
	for _, d := range deployments {
		r.Config().Logger.InfoContext(r.Context(), "console: deployed", "actor", r.Actor.Name, "process", d.Process, "decision", d.Decision, "version", d.Version)
	}
	return &deployResult{file.Report, deployments}, nil
}

type deployData struct {
	Result *deployResult
	// Name and Kept, in base64, are a file that was not deployed. A browser cannot be told to choose it again.
	Name, Kept string
}

func deployView(data deployData) web.View {
	return web.View{Template: "deploy", Title: "Deploy a file", Section: "Processes", Data: data}
}

func submitDeploy(r *web.Request) error {
	name, file, err := chosenFile(r)
	var result *deployResult
	if err == nil {
		result, err = checkOrDeploy(r, file)
	}
	data := deployData{Result: result}
	if (result == nil || result.Deployments == nil) && len(file) <= files.MaxBytes && int64(len(file)) <= r.Config().MaxBodyBytes/3 {
		data.Name, data.Kept = name, base64.StdEncoding.EncodeToString(file)
	}
	v := deployView(data)
	if err != nil {
		v.Problem = r.ProblemOf(err)
	} else if len(result.Report.Faults) > 0 {
		v.Problem = &web.Problem{Status: http.StatusUnprocessableEntity, Code: "invalid_definition", Message: "The file has faults, so nothing was deployed."}
	}
	return r.Render(v)
}

// chosenFile returns the file that was chosen, or else the one that the page kept.
func chosenFile(r *web.Request) (name string, data []byte, err error) {
	if err := r.ReadForm(); err != nil {
		return "", nil, err
	}
	file, header, err := r.FormFile("file")
	if err != nil {
		if data, err = base64.StdEncoding.DecodeString(r.PostForm.Get("kept")); err != nil || len(data) == 0 {
			return "", nil, web.Invalid("choose a file first")
		}
		return r.PostForm.Get("name"), data, nil
	}
	defer file.Close()
	data, err = readDefinition(file)
	return header.Filename, data, err
}

func checkOrDeploy(r *web.Request, data []byte) (*deployResult, error) {
	if r.PostForm.Has("deploy") {
		if result, err := deploy(r, data); !errors.Is(err, orchestrator.ErrInvalidDefinition) {
			return result, err
		}
	}
	return &deployResult{Report: files.Check(data)}, nil
}
