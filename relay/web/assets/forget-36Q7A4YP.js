import{a as o}from"./chunk-56FKXK5M.js";import"./chunk-GNPDVB5L.js";import"./chunk-P6HKZDSI.js";export{o as forget};
