openapi: 3.0.3
info:
  title: Town library
  version: "1"
  description: |
    Books and loans.
    Café on the first floor.
servers:
  - url: https://library.test/v1
security:
  - key: []
paths:
  /books:
    get:
      operationId: listBooks
      summary: List books
      tags: [books]
      parameters:
        - {name: shelf, in: query, required: true, schema: {type: string, enum: [fiction, science]}}
        - {name: page, in: query, schema: {type: integer, minimum: 1}}
        - {name: per_page, in: query, schema: {type: integer, default: 30, maximum: 100}}
        - {name: years, in: query, schema: {type: array, items: {type: integer}}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: floors, in: query, style: pipeDelimited, schema: {type: array, items: {type: integer}}}
        - name: pages
          in: query
          required: true
          style: deepObject
          explode: true
          schema:
            type: object
            required: [least]
            properties: {least: {type: integer}, most: {type: integer}}
      responses:
        200:
          description: A page of books
          headers:
            Link: {schema: {type: string}}
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Book"}}
    post:
      operationId: addBook
      summary: Create a book
      tags: [books]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Book"}
      responses:
        201:
          description: The new book
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Book"}
  /books/newest:
    get:
      operationId: newestBook
      summary: Get the latest book
      responses:
        200: {description: The book}
  /books/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getBook
      summary: Get a book
      description: >
        Includes books that are
        on loan, and naïve copies.
      responses:
        200:
          description: The book
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Book"}
    delete:
      operationId: deleteBook
      summary: Delete a book
      deprecated: true
      responses:
        204: {description: Gone}
  /books/{id}/scans/{path}:
    put:
      operationId: putScan
      summary: Upload a scan
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}}
        - {name: path, in: path, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [image]
              properties: {image: {type: string, format: binary}, caption: {type: string}}
      responses:
        204: {description: Stored}
  /loans:
    post:
      operationId: borrow
      summary: Create a loan
      parameters:
        - {name: X-Branch, in: header, required: true, schema: {type: integer}}
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [member, books]
              properties:
                member: {type: integer}
                books: {type: array, items: {type: integer}}
                until: {type: string, format: date}
            encoding:
              books: {style: form, explode: false}
      responses:
        201:
          description: The loan
          content:
            application/json:
              example: {id: 7, due: 2031-05-04}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
  schemas:
    Book:
      type: object
      required: [id, title]
      properties:
        id: {type: integer, readOnly: true}
        title: {type: string}
        binding: {type: string, enum: [hard, soft]}
        author: {$ref: "#/components/schemas/Author"}
    Author:
      type: object
      required: [name]
      properties:
        name: {type: string}
        books: {type: array, items: {$ref: "#/components/schemas/Book"}}
