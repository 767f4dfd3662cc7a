package pg

import (
	"reflect"
	"unsafe"
)

// field follows a path of struct fields through pointers and interfaces. It is
// for what database/sql and the drivers know but do not export. The result is
// the zero Value if this version of them has no such field, so every caller
// needs a fallback; internals_test.go shows that the known versions need none.
func field(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		if v = concrete(v); v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

func concrete(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return v
}

// packageOf returns the import path of the type behind v, or "".
func packageOf(v reflect.Value) string {
	if v = concrete(v); !v.IsValid() {
		return ""
	}
	return v.Type().PkgPath()
}

// addressOf returns a pointer to a field, exported or not, or nil if there is none.
func addressOf(v reflect.Value) any {
	if !v.CanAddr() {
		return nil
	}
	return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Interface()
}

// valueOf returns what a field holds, if that is a T.
func valueOf[T any](v reflect.Value) (value T, ok bool) {
	if address := addressOf(v); address != nil {
		value, ok = reflect.ValueOf(address).Elem().Interface().(T)
	}
	return value, ok
}
