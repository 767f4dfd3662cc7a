package formula

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/conf"
)

// rewriter leaves control flow to expr and turns all else into calls of this
// package's functions. What it does not know, it refuses.
type rewriter struct {
	config *conf.Config
	// bound are the names that enclosing let expressions declare.
	bound []string
	// nodes counts what was rewritten. The parser counts less, since a < b < c shares b.
	nodes int
	// juel is set inside juel(…).
	juel  bool
	needs Needs
	err   error
}

// loops are expr's functions that take a list and a predicate.
var loops = []string{"all", "any", "count", "filter", "map", "none"}

func (w *rewriter) refuse(format string, args ...any) ast.Node {
	w.err = cmp.Or(w.err, fmt.Errorf(format, args...))
	return &ast.NilNode{}
}

func (w *rewriter) rewrite(node ast.Node) ast.Node {
	if w.nodes++; w.nodes > maxNodes {
		return w.refuse("it has more than %d parts; compute the value in a handler", maxNodes)
	}
	switch n := node.(type) {
	case *ast.NilNode, *ast.BoolNode, *ast.StringNode:
		return n
	case *ast.IntegerNode:
		return &ast.ConstantNode{Value: integer(n.Value)}
	case *ast.FloatNode:
		return &ast.ConstantNode{Value: json.Number(strconv.FormatFloat(n.Value, 'f', -1, 64))}
	case *ast.PointerNode:
		if n.Name == "" {
			return n
		}
	case *ast.IdentifierNode, *ast.MemberNode:
		return w.path(n, false)
	case *ast.ChainNode:
		return w.path(n.Node, true)
	case *ast.UnaryNode:
		if n.Operator == "!" || n.Operator == "not" {
			return &ast.UnaryNode{Operator: "!", Node: w.truth(n.Node)}
		}
		return w.call(w.operator(n.Operator), &ast.ConstantNode{Value: integer(0)}, w.rewrite(n.Node))
	case *ast.BinaryNode:
		return w.binary(n)
	case *ast.ConditionalNode:
		return &ast.ConditionalNode{Cond: w.truth(n.Cond), Exp1: w.rewrite(n.Exp1), Exp2: w.rewrite(n.Exp2)}
	case *ast.VariableDeclaratorNode:
		value := w.rewrite(n.Value)
		w.bound = append(w.bound, n.Name)
		body := w.rewrite(n.Expr)
		w.bound = w.bound[:len(w.bound)-1]
		return &ast.VariableDeclaratorNode{Name: "let " + n.Name, Value: value, Expr: body}
	case *ast.ArrayNode:
		return w.call(list, w.each(n.Nodes)...)
	case *ast.MapNode:
		var pairs []ast.Node
		for _, pair := range n.Pairs {
			if pair, ok := pair.(*ast.PairNode); ok {
				pairs = append(pairs, w.rewrite(pair.Key), w.rewrite(pair.Value))
			}
		}
		return w.call(object, pairs...)
	case *ast.BuiltinNode:
		return w.function(n.Name, n.Arguments)
	case *ast.CallNode:
		if name, ok := n.Callee.(*ast.IdentifierNode); ok {
			return w.function(name.Value, n.Arguments)
		}
		return w.refuse("it calls a method; compute the value in a handler and store it in a variable")
	}
	return w.refuse("it uses a slice, a sequence or another form that is not supported; compute the value in a handler")
}

func (w *rewriter) each(nodes []ast.Node) []ast.Node {
	rewritten := make([]ast.Node, len(nodes))
	for i, node := range nodes {
		rewritten[i] = w.rewrite(node)
	}
	return rewritten
}

// path reads a variable or a field. What is missing is an error, unless the
// expression asks about it, which makes it optional.
func (w *rewriter) path(node ast.Node, optional bool) ast.Node {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		if slices.Contains(w.bound, n.Value) {
			return &ast.IdentifierNode{Value: "let " + n.Value}
		}
		return w.call(variable(n.Value, optional))
	case *ast.MemberNode:
		w.nodes++
		root, _ := n.Node.(*ast.IdentifierNode)
		if name, ok := n.Property.(*ast.StringNode); ok && root != nil && root.Value == "$env" {
			return w.call(variable(name.Value, optional))
		}
		owner := "the value"
		if root != nil {
			owner = root.Value
		}
		read := member
		if w.juel {
			read = coercedMember
		}
		return w.call(read(owner, optional), w.path(n.Node, optional), w.rewrite(n.Property))
	}
	return w.rewrite(node)
}

func (w *rewriter) truth(node ast.Node) ast.Node {
	if w.juel {
		return w.call(toBoolean, w.rewrite(node))
	}
	return w.call(expect[bool], w.rewrite(node))
}

// operator returns nil for one that is not supported.
func (w *rewriter) operator(sign string) operation {
	if w.juel && sign == "==" {
		return coercedEquals
	} else if f, ok := coercing[sign]; ok && w.juel {
		return f
	}
	return operators[sign]
}

func (w *rewriter) binary(n *ast.BinaryNode) ast.Node {
	switch n.Operator {
	case "&&", "and", "||", "or":
		return &ast.BinaryNode{Operator: n.Operator, Left: w.truth(n.Left), Right: w.truth(n.Right)}
	case "??":
		return &ast.BinaryNode{Operator: n.Operator, Left: w.path(n.Left, true), Right: w.rewrite(n.Right)}
	case "==", "!=":
		_, leftNil := n.Left.(*ast.NilNode)
		_, rightNil := n.Right.(*ast.NilNode)
		same := w.call(w.operator("=="), w.path(n.Left, rightNil), w.path(n.Right, leftNil))
		if n.Operator == "!=" {
			return &ast.UnaryNode{Operator: "!", Node: same}
		}
		return same
	}
	operator := w.operator(n.Operator)
	if operator == nil {
		return w.refuse("the operator %s is not supported; compute the value in a handler", n.Operator)
	}
	return w.call(operator, w.rewrite(n.Left), w.rewrite(n.Right))
}

func (w *rewriter) function(name string, args []ast.Node) ast.Node {
	if slices.Contains(loops, name) && len(args) == 2 {
		return w.loop(name, args[0], args[1])
	}
	if name == "juel" && len(args) == 1 {
		defer func(outer bool) { w.juel = outer }(w.juel)
		w.juel = true
		return w.rewrite(args[0])
	} else if node := w.named(name, args); node != nil {
		return node
	}
	f, ok := functions[name]
	switch {
	case !ok:
		known := slices.Concat(slices.Collect(maps.Keys(functions)), loops, []string{"decide", "handler"})
		slices.Sort(known)
		return w.refuse("the function %s is not supported here; these are: %s", name, strings.Join(known, ", "))
	case len(args) != f.arity:
		return w.refuse("%s takes %d arguments, not %d", name, f.arity, len(args))
	case name == "empty":
		return w.call(f.call, w.path(args[0], true))
	}
	return w.call(f.call, w.each(args)...)
}

func (w *rewriter) loop(name string, items, predicate ast.Node) ast.Node {
	body, ok := predicate.(*ast.PredicateNode)
	if !ok {
		return w.refuse("%s needs a list and a predicate, as in %[1]s(items, .price > 10)", name)
	}
	each := w.truth
	if name == "map" {
		each = w.rewrite
	}
	before := w.nodes
	step := each(body.Node)
	size := w.nodes - before
	charged := func(r *run, args []Value) (Value, error) { return args[0], r.spend(size) }
	looped := &ast.BuiltinNode{Name: name, Arguments: []ast.Node{
		w.call(expect[[]Value], w.rewrite(items)),
		&ast.PredicateNode{Node: w.call(charged, step)},
	}}
	return w.call(func(_ *run, args []Value) (Value, error) {
		if count, ok := args[0].(int); ok {
			return integer(count), nil
		}
		return args[0], nil
	}, looped)
}

// call makes a node that applies f, under a name that no expression can spell.
func (w *rewriter) call(f operation, args ...ast.Node) ast.Node {
	name := "call " + strconv.Itoa(len(w.config.Functions))
	w.config.Functions[name] = &builtin.Function{Name: name, Func: func(args ...any) (any, error) {
		r, ok := args[0].(*run)
		if !ok {
			return nil, errors.New("the expression was run without its variables")
		}
		if err := r.spend(1); err != nil {
			return nil, err
		}
		return f(r, args[1:])
	}}
	return &ast.CallNode{
		Callee:    &ast.IdentifierNode{Value: name},
		Arguments: append([]ast.Node{&ast.IdentifierNode{Value: "$env"}}, args...),
	}
}
